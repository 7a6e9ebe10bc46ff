"""An outcome, a logged run and the report, opened in headless Chromium."""

from dataclasses import replace

import pytest

from autogen_policies import Budget, Keyword, Loop, MaxTurns, Reason, replay
from tests.fleet.logs import outcome, run_cli, write_log
from tests.views.helpers import MARKUP, chat_of, looping_chat, said


def ended_with(text, length):
    messages = [*chat_of(length), *looping_chat(text, text, text)[1:3], said(text, f"{text} DONE")]
    return replace(replay(messages, Keyword("DONE", mode="suffix") | Budget(usd=9), model="gpt-4o"), tags={text: text})


def outcome_page(folder, text, length=3):
    ended = ended_with(text, length)
    path = folder / "outcome.html"
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">{ended._repr_html_()}', "utf-8"
    )
    return path


def run_page(folder, text, length=3):
    ended = replace(ended_with(text, length), run_id=text, job_id=text)
    path = folder / "run.html"
    run_cli("show", text, write_log(folder / "runs.jsonl", [ended], with_messages=True), "--html", path)
    return path


def report_page(folder, text, length=3):
    fields = {"policy": Keyword(text) | MaxTurns(9), "watched": (Reason(text, 1, text, text),)}
    fields.update(details={"tool": text}, run_id=text)
    runs = [outcome(text, turns=run % 9, tags={text: f"{text}{run % 2}"}, **fields) for run in range(length)]
    path = folder / "report.html"
    run_cli("report", write_log(folder / "runs.jsonl", runs), "--by", text, "--every", "hour", "--html", path)
    return path


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.mark.parametrize("write", [outcome_page, run_page, report_page])
def test_markup_shows_as_text_and_nothing_is_requested(page, tmp_path, write):
    path = write(tmp_path, MARKUP)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # A load that the page's own policy blocked.
    page.goto(path.as_uri())
    assert '<script>document.title = "ran"</script>' in page.inner_text("body")
    assert page.locator("script, img, link[rel=stylesheet], [onerror]").count() == 0
    assert page.title() != "ran"
    assert (requests, complaints) == ([path.as_uri()], [])


@pytest.mark.parametrize("length", [3, 2000])
@pytest.mark.parametrize("write", [outcome_page, run_page, report_page])
def test_nothing_spills_out_of_a_narrow_or_a_wide_window(page, tmp_path, write, length):
    page.goto(write(tmp_path, "unbroken" * 60, length).as_uri())
    for width in (340, 700, 1400):
        page.set_viewport_size({"width": width, "height": 800})
        spilled = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.className)"
        assert page.locator("html, .ap-card").evaluate_all(spilled) == []


def test_on_a_phone_every_figure_of_the_reports_tables_is_in_view_under_its_heading(page, tmp_path):
    page.goto(report_page(tmp_path, "max_tool_calls", 40).as_uri())
    page.set_viewport_size({"width": 375, "height": 800})
    edges = page.locator("td:visible").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(edges) > 30
    assert max(edges) <= 375
    heading = "cell => getComputedStyle(cell, '::before').content"
    assert page.locator("tbody tr").first.locator("td").last.evaluate(heading) == '"Turns p90"'


@pytest.mark.parametrize("write", [run_page, report_page])
def test_a_page_follows_the_readers_theme(page, tmp_path, write):
    page.goto(write(tmp_path, "plain").as_uri())

    def brightness(name):
        colour = page.evaluate(f"getComputedStyle(document.documentElement).{name}")
        return sum(map(int, colour.removeprefix("rgb(").rstrip(")").split(","))) / 3

    assert brightness("color") < 60 < 200 < brightness("backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")


# Paints each text's backgrounds, and then its colour, on one pixel, and applies WCAG's formula.
CONTRASTS = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const paint = colour => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(value => value / 255)
      .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = box => (box.parentElement && behind(box.parentElement), paint(getComputedStyle(box).backgroundColor));
  const hasText = box => [...box.childNodes].some(node => node.nodeType === 3 && node.data.trim());
  return [...document.querySelectorAll(".ap *")].filter(hasText).map(box => {
    const ratio = behind(box) / paint(getComputedStyle(box).color);
    return [Math.max(ratio, 1 / ratio), box.className];
  });
}"""


def test_every_text_has_the_contrast_that_wcag_asks_for(page, tmp_path):
    chat = [*chat_of(1), *(said(f"agent{n}", "Hi.") for n in range(7))]
    looped = replay([*chat, *looping_chat(result="Error: down")[1:]], Loop() | Budget(tokens=2000))
    runs = [
        replace(looped, status=status, run_id=status) for status in ("success", "fuse", "stopped", "error", "ended")
    ]
    log, path = write_log(tmp_path / "runs.jsonl", runs, with_messages=True), tmp_path / "page.html"
    for command in (["report", "--every", "day"], *(["show", run.run_id] for run in runs)):
        assert run_cli(*command, log, "--html", path).exit_code == 0
        page.goto(path.as_uri())
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            ratio, classes = min(page.evaluate(CONTRASTS))
            assert ratio >= 4.5, (command, theme, classes)


def test_a_long_message_and_a_folded_stretch_open_on_a_click(page):
    messages = [*chat_of(30), said("writer", "word " * 150 + "middle " + "word " * 150)]
    page.set_content(replay(messages, Keyword())._repr_html_())
    for button, hidden in (("Show more", "middle"), ("more messages", "Message 12.")):
        assert hidden not in page.inner_text("body")
        page.get_by_text(button).click()
        assert hidden in page.inner_text("body")
