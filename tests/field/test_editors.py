"""The extension in a real VS Code, and the documented set-up in a real Neovim.

conda-forge has code-server and nvim. NVIM_DAP names a checkout of nvim-dap.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess

import pytest

from emulation import PTX_ONLY, needs_emulator, nvcc
from harness import BUILD, PROGRAMS, ROOT, WARPLINE, need

SCRIPTS = ROOT / "tests" / "editors"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "git.enabled": False,
    "remote.autoForwardPorts": False,
}


def private_home(work):
    folders = {f"XDG_{kind}_HOME": str(work.path / kind) for kind in ("CONFIG", "DATA", "STATE")}
    return {"HOME": str(work.path), "EXTENSIONS_GALLERY": "{}", **folders}


@needs_emulator
def test_vs_code_debugs_moves_the_focus_and_shows_costs(work):
    need("code-server", "node", "gdb", os.environ.get("CHROMIUM", "chromium"))
    project = work.path / "my project"
    (project / ".vscode").mkdir(parents=True)
    kernel = shutil.copy(PROGRAMS / "debug" / "convolve.cu", project)
    nvcc(work, kernel, "-g", "-G", *PTX_ONLY, name=project / "convolve")
    work.build(shutil.copy(ROOT / "examples" / "sieve.c", project), name=project / "sieve")
    launch = {"type": "warpline", "request": "launch"}
    configurations = [
        {**launch, "name": "kernel", "program": "${workspaceFolder}/convolve", "emulate": True},
        {**launch, "name": "primes", "program": "${workspaceFolder}/sieve", "args": ["300"]},
    ]
    (project / ".vscode/launch.json").write_text(json.dumps({"configurations": configurations}))
    (project / ".vscode/settings.json").write_text(json.dumps({"warpline.path": str(WARPLINE)}))
    (work.path / "DATA/code-server/User").mkdir(parents=True)
    (work.path / "DATA/code-server/User/settings.json").write_text(json.dumps(SETTINGS))

    vsix = work.run(ROOT / "dev", "vsix", env={"WARPLINE_BUILD": str(BUILD)}).stdout.strip()
    env = {**os.environ, **private_home(work), "PASSWORD": secrets.token_hex()}
    work.run("code-server", "--install-extension", vsix, env=env)
    quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    server = subprocess.Popen(
        ["code-server", "--bind-addr", "127.0.0.1:0", *quiet],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    try:
        url = next(filter(None, (re.search(r"http://127\S+", line) for line in server.stdout)))[0]
        script = SCRIPTS / "vscode.js"
        work.run("node", script, url, project, BUILD, env=env, timeout=600)
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_neovim_debugs_with_the_documented_set_up(work):
    need("nvim", "gdb")
    if "NVIM_DAP" not in os.environ:
        pytest.skip("NVIM_DAP does not name a checkout of nvim-dap")
    guide = (ROOT / "docs" / "editors.md").read_text()
    (work.path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", guide, re.S)[1])
    source = shutil.copy(PROGRAMS / "dap" / "shapes.c", work.path)
    work.build(source, "-O0")
    env = {**private_home(work), "PATH": f"{WARPLINE.parent}:{os.environ['PATH']}"}
    start = ["--cmd", f"set runtimepath+={os.environ['NVIM_DAP']}", "-u", "init.lua", source]
    result = work.run("nvim", "--headless", *start, "-l", SCRIPTS / "neovim.lua", env=env)
    assert result.stdout == "perimeter: 40; main: 120; exit 3\n"
