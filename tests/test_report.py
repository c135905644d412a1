import json
import os
import re
import shutil

import pytest

from collabtrain import UsageError, evaluate, write_report
from collabtrain.episode import Turn
from collabtrain.players import Scripted
from collabtrain.report import viewer
from docs.tutorial.parcel import Parcel
from tests.toy import Says

HOSTILE = "</script><script>window.pwned = 1</script><img src=x onerror='window.pwned = 1'><!-- [bold]x[/bold] \x1b[31m"
# How many widths the rows of a map take, in the font of a message.
MAP_ROW_WIDTHS = """() => {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = getComputedStyle(document.querySelector("#dialogue .text")).font;
  return new Set(["......", "######", "@????*"].map((row) => pen.measureText(row).width)).size;
}"""


def hostile():
    def answer(request):
        return Turn(f"{HOSTILE}\n{Scripted('careless').reply([request])[0].text}", thinking=HOSTILE)

    player = Says(answer)
    player.name = HOSTILE
    return player


def report(game, folder, episodes):
    options = {
        "settings": ["swapped"],
        "cross_play": ["scripted:expert"],
        "relay": "scripted:expert",
        "relay_turns": [0, 2],
    }
    evaluate(game, hostile(), episodes=episodes, output_dir=folder, **options)
    write_report([folder], folder / "report.html")
    return folder / "report.html"


def test_the_page_is_self_contained_and_text_stays_text(local, tmp_path):
    page = report(local, tmp_path, 3).read_text()
    assert page.count("<script") == page.count("</script>") == 2 and "<img src=x" not in page
    assert "http://" not in page and "https://" not in page
    assert all(part in page for part in ("Solo, team and silent floor", "Relay", "Cross-play"))


def test_maps_in_a_dialogue_are_monospaced(local, tmp_path):
    evaluate(local, "scripted:expert", episodes=1, output_dir=tmp_path)
    assert re.search(r"\.text, \.thinking \{[^}]* monospace; \}", (tmp_path / "report.html").read_text())


def test_another_file_is_not_overwritten(local, tmp_path):
    evaluate(local, "scripted:expert", episodes=2, output_dir=tmp_path)
    with pytest.raises(UsageError, match="not a collabtrain report"):
        write_report([tmp_path], tmp_path / "results.json")


@pytest.mark.slow
def test_the_viewer_in_a_browser(local, tmp_path):
    from playwright.sync_api import sync_playwright

    path = report(local, tmp_path, 150)  # 1,950 episodes
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 375, "height": 700})
        problems = []
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())

        assert page.locator("#dialogue .text").first.text_content().startswith(HOSTILE)
        assert page.evaluate(MAP_ROW_WIDTHS) == 1
        assert page.locator(".heat th").nth(1).text_content() == HOSTILE
        assert page.locator("#panels figcaption").all_text_contents() == ["True maze", "Seat 0", "Seat 1"]
        assert page.locator("#told pre").first.text_content().startswith("The goal lies this way")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

        start = page.inner_html("#panels")
        page.click("#next")
        assert page.text_content("#place").startswith("message 2 of")
        page.locator("#step").press("End")
        assert page.text_content("#place").startswith("the end") and page.inner_html("#panels") != start

        everything = page.locator("#episode option").all_text_contents()
        page.select_option("#filter", "failed")
        failures = page.locator("#episode option").all_text_contents()
        assert failures == [option for option in everything if not option.endswith("goal")] and 0 < len(failures) < 150
        page.select_option("#group", label="swapped_1")
        assert "from another task" in page.text_content("#told")
        page.select_option("#filter", "invalid")
        assert page.locator("#dialogue li").count() == 0

        assert page.evaluate("window.pwned") is None and not problems


@pytest.mark.parametrize(("limits", "shown"), [({"MAX_EPISODES": 9}, 9), ({"MAX_BYTES": 600_000}, None)])
def test_a_large_evaluation_shows_its_first_episodes_and_says_so(limits, shown, tmp_path, monkeypatch):
    for name, limit in limits.items():
        monkeypatch.setattr(viewer, name, limit)
    wordy = Says(lambda request: f"{request.seed} " + "<青>" * 1000)  # 18 kB, once it is escaped
    evaluate(Parcel(), wordy, episodes=12, output_dir=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    data = re.search(r'type="application/json">(.*?)</script>', page)[1]
    groups = json.loads(data)["groups"]
    count = sum(len(group["episodes"]) for group in groups)
    assert f"This page shows {count} of 36 episodes" in page and all(group["total"] == 12 for group in groups)
    if shown:
        assert count == shown
    else:
        longest = max(len(episode["turns"]) for group in groups for episode in group["episodes"]) * 18_100
        assert 600_000 <= len(data) < 600_000 + len(groups) * longest
