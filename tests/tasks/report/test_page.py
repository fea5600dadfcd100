import re
from base64 import b64decode

import polars as pl
import pytest
from report_reading import find_faults, open_report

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


NAMES = [
    "全球通钻石卡长期在网用户（含国际漫游与增值业务）" * 2,
    "Unbroken_" * 12,
    "Spaced words " * 9,
    "VIP",
]


def write_page(path, *shown):
    content = {"name": NAMES[1], "subject": NAMES[0], "alerts": NAMES}
    content["figures"] = [blocks.figure(name, "12,345,678", name) for name in NAMES]
    content["sections"] = [blocks.section(NAMES[1], NAMES[0], *shown)]
    path.write_text(render_page(content), encoding="utf-8")
    return path


def test_long_and_chinese_names_are_whole_in_every_kind_of_chart_and_table(tmp_path):
    rows = [{"name": name, "x": x, "y": 1_234_567 * x} for name in NAMES for x in (1, 2)]
    interval = {"value": 0.5, "low": 0.4, "high": 0.6}
    comparison = {name: dict.fromkeys(["AUC", "F1", "Log loss"], interval) for name in NAMES}
    cells = [{"True": one, "Predicted": two, "People": 999} for one in NAMES for two in NAMES]
    shown = [
        charts.bar_chart("", rows, "name", "y"),
        charts.line_chart("", rows, "x", "y", "name"),
        charts.interval_chart("", comparison, "AUC"),
        *(charts.confusion_chart(cells, NAMES + list(more)) for more in ("ab", "abcdefgh")),
        *(
            charts.confusion_chart([cell | {"People": n} for cell in cells], NAMES)
            for n in (99_999, 10**7)
        ),
        blocks.comparison_table(comparison),
        *(
            blocks.table([dict.fromkeys(NAMES + list(more), 0.5)])
            for more in ("", "abcd", "abcdefghijklmnop")
        ),
    ]
    with open_report(write_page(tmp_path / "report.html", *shown)) as page:
        texts = page.locator("figure").all_text_contents()
        assert [all(name in text for name in NAMES) for text in texts] == [True] * len(shown)
        assert find_faults(page) == []


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        (".bar span { white-space: nowrap }", "cut off: Spaced"),
        ("img { width: 150px }", "too small: Line"),
    ],
)
def test_the_check_of_the_layout_finds_faults(tmp_path, style, fault):
    rows = [{"name": NAMES[2], "x": 1}]
    shown = charts.bar_chart("", rows, "name", "x"), charts.line_chart("Line", rows, "x", "x")
    with open_report(write_page(tmp_path / "report.html", *shown)) as page:
        page.add_style_tag(content=style)
        assert any(fault in found for found in find_faults(page))


def test_no_total_gives_a_small_group_away():
    cells = pl.DataFrame({"column": list("aaabbb"), "people": [90, 40, 3, 80, 9, 8]})
    assert blocks.hide_small_groups(cells, "people", "column")["people"].to_list() == [90, 80]
    assert blocks.hide_small_groups(cells, "people")["people"].to_list() == [90, 40, 80]
