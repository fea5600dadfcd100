import re
from base64 import b64decode

from wayfolk.tasks.report import blocks, charts
from wayfolk.tasks.report.page import render_page

HOSTILE = "<script>alert(1)</script>"


def test_a_user_s_text_stays_text_and_the_page_needs_no_network():
    rows = [{HOSTILE: HOSTILE, "a.b[0]": 2}]
    shown = (
        blocks.table(rows),
        charts.bar_chart(HOSTILE, rows, HOSTILE, "a.b[0]"),
        charts.line_chart(HOSTILE, [{HOSTILE: 1, "by": HOSTILE}], HOSTILE, HOSTILE, "by"),
        charts.confusion_chart([{"True": HOSTILE, "Predicted": HOSTILE, "People": 20}], [HOSTILE]),
    )
    section = blocks.section(HOSTILE, HOSTILE, *shown, whose=HOSTILE)
    figures = blocks.figures(HOSTILE, blocks.figure(HOSTILE, HOSTILE, HOSTILE))
    page = render_page(
        {"name": HOSTILE, "headline": HOSTILE, "alerts": [HOSTILE], "findings": [HOSTILE]}
        | {"subject": HOSTILE, "advice": [HOSTILE], "doubts": [HOSTILE]}
        | {"figures": figures, "sections": [section]}
    )
    picture = b64decode(re.search(r'base64,([^"]+)', page)[1]).decode()
    for text in (page, picture):
        assert "<script" not in text
        assert "&lt;script&gt;" in text
    assert not re.search(r"(src|href)=\"(?!data:)", page)
