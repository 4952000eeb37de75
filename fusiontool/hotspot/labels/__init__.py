"""Label files: tables, the thesis's JSON and COCO."""
