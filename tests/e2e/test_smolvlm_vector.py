"""SmolVLM-256M-Instruct at F16, from its checkpoint to the log-probabilities of a known picture."""

import base64
import io
import struct

import pytest
from PIL import Image

# From a reference in NumPy, in F32, with the picture in one tile.
LIKELIEST = {378: -0.379, 3950: -2.259, 657: -2.631}


def with_one_tile(projector: bytes) -> bytes:
    key, u32 = b"clip.vision.preproc_image_size", 4
    tiled, whole = (key + struct.pack("<II", u32, side) for side in (2048, 512))
    assert tiled in projector
    return projector.replace(tiled, whole, 1)


@pytest.mark.full
def test_a_red_square_gets_the_reference_log_probabilities(pull_model, start_server, tmp_path):
    model = pull_model("HuggingFaceTB/SmolVLM-256M-Instruct:F16")
    (converted,) = model.parent.glob("*mmproj*.gguf")
    projector = tmp_path / "mmproj.gguf"
    projector.write_bytes(with_one_tile(converted.read_bytes()))
    server = start_server("-m", model, "--mmproj", projector, "-c", 512)

    picture, file = Image.new("RGB", (512, 512), "white"), io.BytesIO()
    picture.paste("red", (128, 128, 384, 384))
    picture.save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What color is the square?"},
    ]
    reply = server.post(
        "/v1/chat/completions",
        messages=[{"role": "user", "content": content}],
        max_tokens=1,
        logprobs=True,
        top_logprobs=3,
    )
    assert reply["usage"]["prompt_tokens"] == 81
    likeliest = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    spellings = [server.post("/detokenize", tokens=[token])["content"] for token in LIKELIEST]
    assert [entry["token"] for entry in likeliest] == spellings
    assert [entry["logprob"] for entry in likeliest] == pytest.approx(
        list(LIKELIEST.values()), abs=0.05
    )
