"""Runs the scripts of tests/dap, in which Microsoft's DAP client drives `warpline dap`."""

import json

import pytest

from harness import ROOT, WARPLINE, need


def sit(work, name, env=None, **given):
    need("node", "gdb")
    if not (ROOT / "node_modules" / "@vscode" / "debugadapter-testsupport").exists():
        pytest.skip("@vscode/debugadapter-testsupport is not installed; run `npm ci`")
    env = {**(env or {}), "GIVEN": json.dumps({"adapter": WARPLINE, **given}, default=str)}
    script = ROOT / "tests" / "dap" / f"{name}.js"
    result = work.run("node", script, env=env, status=None, timeout=300)
    assert result.returncode == 0 and "# pass 0" not in result.stdout, result.stdout + result.stderr
