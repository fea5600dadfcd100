"""A report as its reader has it: in a browser, on a phone and on paper."""

import re
import shutil
from contextlib import contextmanager

import pytest

PHONE = {"width": 320, "height": 640}
A4 = {"width": round((210 - 2 * 14) / 25.4 * 96), "height": 1000}  # inside the page's margins
SMALLEST_TEXT_PX = 8.5
JARGON = re.compile(r"\b(AUC|F1|ROC|log loss|mRMR|baseline|held-out|out-of-fold|prior)\b", re.I)

_READ = """() => {
    const text = node => node ? node.textContent.replace(/\\s+/g, ' ').trim() : '';
    const all = (node, selector, read) => [...node.querySelectorAll(selector)].map(read);
    const byName = (...given) => Object.fromEntries(all(...given));
    return {
        answers: byName(document, '.answer', one => [text(one.firstElementChild),
                                                     one.lastElementChild.innerText]),
        figures: byName(document, '.numbers', group => [
            text(group.querySelector('.whose')),
            byName(group, '.figure', one => [text(one.children[0]), text(one.children[1])]),
        ]),
        sections: byName(document, 'section:has(header)', one => [text(one.querySelector('h2')), {
            whose: text(one.querySelector('.whose')),
            rows: all(one, 'tr:has(td)', row => [...row.children].map(text)),
            marked: all(one, '.marked td', text),
            bars: byName(one, '.bars', chart => [
                text(chart.querySelector('figcaption')),
                byName(chart, '.bar', bar => [text(bar.children[0]), text(bar.children[1])]),
            ]),
        }]),
        top: all(document, '#answers, .numbers', text).join(' '),
    };
}"""

_FIND_FAULTS = """smallest => {
    const faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const sticksOut = (box, room) => box.left < room.left - 1 || box.right > room.right + 1;
    if (document.documentElement.scrollWidth > innerWidth) faults.push('the page is too wide');
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        range.selectNodeContents(node);
        const box = range.getBoundingClientRect(), text = node.textContent.trim();
        if (!text || !box.width) continue;
        for (let around = node.parentElement; around; around = around.parentElement) {
            if (sticksOut(box, around.getBoundingClientRect())) faults.push(`cut off: ${text}`);
        }
        if (parseFloat(getComputedStyle(node.parentElement).fontSize) < smallest) {
            faults.push(`too small: ${text}`);
        }
        if (/^[\\d,.%]+$/.test(text) && range.getClientRects().length > 1) {
            faults.push(`broken in two: ${text}`);
        }
    }
    for (const picture of document.images) {
        const svg = atob(picture.src.split(',')[1]), box = picture.getBoundingClientRect();
        const sizes = [...svg.matchAll(/font-size="([\\d.]+)px"/g)].map(found => +found[1]);
        const isLegible = Math.min(...sizes) * box.width / picture.naturalWidth >= smallest;
        if (!isLegible) faults.push(`too small: ${picture.alt}`);
        const isShortened = svg.includes('\\xe2\\x80\\xa6');  // an ellipsis, as UTF-8
        if (isShortened || sticksOut(box, picture.parentElement.getBoundingClientRect())) {
            faults.push(`cut off: ${picture.alt}`);
        }
    }
    return [...new Set(faults)];
}"""


@contextmanager
def open_report(path):
    """The page, in a browser that ends with the block: Playwright's loop would stop a flow."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        yield page


def find_faults(page):
    """Whatever is cut off or too small to read, on a narrow phone and in print."""
    faults = []
    for media, size in (("screen", PHONE), ("print", A4)):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        faults += [f"{media}: {fault}" for fault in page.evaluate(_FIND_FAULTS, SMALLEST_TEXT_PX)]
    return faults


def read_report(path):
    """The report's `answers`, `figures` and `sections`, once it has passed what all must.

    It fits a phone and A4, its top has no jargon, and its large figures say whose they are.
    """
    with open_report(path) as page:
        report = page.evaluate(_READ)
        assert find_faults(page) == []
        paper = re.search(rb"/MediaBox \[0 0 (\S+) (\S+)\]", page.pdf(prefer_css_page_size=True))
    assert [float(side) / 72 * 25.4 for side in paper.groups()] == pytest.approx([210, 297], abs=1)
    assert not JARGON.search(report["top"]), report["top"]
    assert "" not in report["figures"]
    return report
