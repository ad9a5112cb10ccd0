"""The build of ternd whose GPU is emulated."""

from harness import BUILD_DIR

EMULATED = BUILD_DIR / "tests" / "ternd_emulated"


def on_gpu(tune=False, **emulator):
    """The options of a command, for these settings of the emulator.

    It does not tune unless asked, since an emulated step is slow enough to use all of the time.
    """
    env = {f"TERND_EMULATOR_{name.upper()}": str(value) for name, value in emulator.items()}
    if not tune:
        env["TERND_ENGINE_TUNE"] = "false"
    return {"program": EMULATED, "env": {"TERND_ENGINE_DEVICE": "auto", **env}}
