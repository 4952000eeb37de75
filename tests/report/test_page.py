from fusiontool.report.page import Marked, Page
from fusiontool.runner.records import Record


def test_users_text_stays_text(tmp_path):
    text = "<script>alert(1)</script>"
    page = Page(text)
    page.heading(text)
    page.bullets([text])
    page.table([text], [[text], [Marked(text)]], text)
    page.figure(b"\x89PNG", f'">{text}')
    page.write(tmp_path / "page.html", Record("test", 1, {}, [], {}, config={"name": text}))
    html = (tmp_path / "page.html").read_text()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
