from fusiontool.runtime.provenance import Provenance

from fusiontool.report.page import Marked, Page


def test_users_text_stays_text(tmp_path):
    text = "<script>alert(1)</script>"
    page = Page(text)
    page.heading(text)
    page.bullets([text])
    page.table([text], [[text], [Marked(text)]], text)
    page.figure(b"\x89PNG", f'">{text}')
    page.write(tmp_path / "page.html", Provenance("test", {}, [], {"name": text}, 0))
    html = (tmp_path / "page.html").read_text()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
