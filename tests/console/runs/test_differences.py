import re
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from obagent_console.rendering.charts import Buckets, Series, bar_chart
from obagent_console.rendering.diff import MAX_ROWS, inline_diff, split_diff
from obagent_console.rendering.differences import by_line, by_word

texts = st.text("ab 北京\n,<", max_size=40)


def changes(before, after):
    return [tuple(piece) for piece in by_word(before, after) if piece.is_change]


@given(texts, texts)
def test_the_pieces_and_the_lines_give_back_both_texts(before, after):
    assert tuple(map("".join, zip(*by_word(before, after), strict=True))) == (before, after)
    lines = list(by_line(before, after))
    assert "\n".join(line.before for line in lines if line.before_number) == before
    assert "\n".join(line.after for line in lines if line.after_number) == after
    assert any(line.is_change for line in lines) == (before != after)


def test_english_differs_by_whole_words_and_chinese_by_characters():
    assert changes("Be warm and brief today.", "Be warmer and brief today.") == [("warm", "warmer")]
    assert changes("北京今天天气怎么样", "北京明天天气怎么样") == [("今", "明")]


def test_neighbouring_words_are_one_change_and_so_is_a_rewritten_text():
    assert changes("see the quick brown fox", "see the slow red fox") == [
        ("quick brown", "slow red")
    ]
    old, new = "Thanks for waiting, it comes soon", "Your parcel arrives Thursday, by noon"
    assert changes(old, new) == [(old, new)]


def test_a_change_deep_in_a_huge_text_is_found_and_the_rest_is_folded():
    lines = [f"line {number}" for number in range(100_000)]
    edited = [*lines[:50_000], "line fifty thousand", *lines[50_001:]]
    drawn = inline_diff("\n".join(lines), "\n".join(edited), code=True)
    assert "<del>50000</del>" in drawn and "<ins>fifty thousand</ins>" in drawn
    assert "49,994 equal lines" in drawn and len(drawn) < 3000


def test_huge_texts_with_nothing_in_common_give_bounded_markup_that_says_so():
    before, after = ("\n".join(f"{side}{n}" for n in range(100_000)) for side in "ab")
    drawn = split_diff(before, after)
    assert drawn.count('class="line') == 2 * MAX_ROWS
    assert "99,800 more changed lines are not shown" in drawn
    assert len(split_diff("北" * 2_000_000, "京" * 2_000_000)) < 20_000


def test_a_change_in_the_middle_of_a_line_that_is_too_long_to_align_still_shows():
    side = "word " * 100_000
    drawn = split_diff(f"{side}old {side}", f"{side}new {side}")
    assert "<del>old</del>" in drawn and "<ins>new</ins>" in drawn


def test_markup_in_either_text_stays_text():
    for draw in (split_diff, inline_diff):
        for code in (False, True):
            assert "<u" not in draw("<u>a</u> one\n<u>", "<u>b</u> one", code=code)


@given(st.integers(0, 4 * 10**9), st.integers(0, 10**9))
def test_buckets_cover_their_period_and_are_neither_few_nor_many(start_s, length_s):
    since = datetime.fromtimestamp(start_s, UTC)
    until = since + timedelta(seconds=length_s)
    buckets = Buckets.covering(since, until)
    assert buckets.edge(0) <= since and until < buckets.edge(buckets.size)
    assert 14 <= buckets.size <= 50


def test_bars_are_in_proportion_and_a_tiny_one_still_shows():
    drawn = bar_chart(Buckets(0, 60, 5), [Series("Runs", [1000, 500, 1, 0, None])], str)
    assert re.findall(r'chart-bar.*? height="(.*?)"', drawn) == ["100.0", "50.0", "3"]
