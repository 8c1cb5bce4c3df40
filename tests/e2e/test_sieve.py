"""The example that ./dev demo shows."""

import pytest

from harness import BUILD

SIEVE = BUILD / "examples" / "sieve"


@pytest.mark.parametrize("flags, hot", [([], "cross_out"), (["--fixed"], "cross_out_fixed")])
def test_each_variant_spends_its_time_crossing_out(work, flags, hot):
    recording = work.record(SIEVE, *flags, "400")
    assert recording.result.stdout == "17984 primes below 200000\n"
    assert recording.report()["functions"][0]["name"] == hot
    assert ("div" in recording.read("annotate", hot)) == (hot == "cross_out")


@pytest.mark.parametrize("arguments", [["0"], ["x"], ["--fast"], ["1", "2"]])
def test_bad_arguments_get_the_usage(work, arguments):
    assert work.run(SIEVE, *arguments, status=2).stderr.startswith("usage:")
