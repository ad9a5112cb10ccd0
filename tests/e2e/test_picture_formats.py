"""Files as people save them give the pixels that Pillow gives, and bad ones get a quick 400."""

import resource
import struct

import numpy as np
import pytest
from greedy_tenant import is_sanitized, mebibytes
from picture_files import (
    as_seen,
    chat_part,
    encoded,
    interlaced_16_bit_png,
    pattern,
    png_of,
    saved,
    square,
)
from PIL import Image

IMAGE = pattern()
CLEAR = Image.merge("RGBA", [*IMAGE.split(), pattern(seed=3).getchannel("G")])
FRAMES = {"save_all": True, "append_images": [pattern(seed=1)]}
FILES = {
    "grey": saved(IMAGE.convert("L")),
    "grey and clear": saved(CLEAR.convert("LA")),
    "one bit": saved(IMAGE.convert("1")),
    "16 bits of grey": saved(Image.fromarray(np.array(IMAGE.convert("L")).astype(np.uint16) * 257)),
    "16 bits, interlaced": interlaced_16_bit_png(IMAGE),
    "clear": saved(CLEAR),
    "palette with a clear colour": saved(IMAGE.quantize(16), transparency=3),
    "one clear colour": saved(IMAGE, transparency=(0, 0, 0)),
    "turned PNG": saved(IMAGE, orientation=8),
    "animated PNG": saved(IMAGE, **FRAMES),
    **{f"JPEG turned by {n}": saved(IMAGE, "JPEG", n) for n in range(1, 9)},
    "progressive JPEG": saved(IMAGE, "JPEG", progressive=True),
    "grey JPEG": saved(IMAGE.convert("L"), "JPEG"),
    "CMYK JPEG": saved(Image.merge("CMYK", CLEAR.split()), "JPEG"),
    "JPEG with a video after it": saved(IMAGE, "JPEG") + b"\0\0\0\x18ftypmp42" * 99,
    "JPEG of two pictures": saved(IMAGE, "MPO", **FRAMES),
    "WebP": saved(IMAGE, "WEBP"),
    "clear, turned WebP": saved(CLEAR, "WEBP", 6, lossless=True),
    "animated WebP": saved(IMAGE, "WEBP", lossless=True, **FRAMES),
    "interlaced GIF": saved(IMAGE.quantize(64), "GIF", interlace=True),
    "clear, animated GIF": saved(IMAGE.quantize(16), "GIF", transparency=3, **FRAMES),
}


@pytest.fixture(scope="module")
def flags(make_tiny_model):
    model = make_tiny_model("llama", "q8_0", "pictures")
    projector = make_tiny_model("gemma4v", "f16")
    return ["-m", model, "--mmproj", projector, "--image-max-tokens", 12, "-t", 1, "-c", 1024]


@pytest.fixture(scope="module")
def server(start_module_server, flags):
    return start_module_server(*flags, "--log-level", "debug")


def ask(server, *parts):
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 1, "temperature": 0}
    return server.request(
        "POST", "/v1/chat/completions", body | {"logprobs": True, "top_logprobs": 5}
    )


def scores(server, part):
    status, reply = ask(server, part)
    assert status == 200, reply
    return reply["choices"][0]["logprobs"]


def refusal(server, part):
    status, reply = ask(server, {"type": "text", "text": "See:"}, part)
    assert (status, reply["error"]["param"]) == (400, "messages[0].content[1]"), reply
    assert reply["error"]["message"].startswith("Could not process image: 'messages[0].content[1]'")
    return reply["error"]["message"]


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_pixels_that_pillow_finds(server, name):
    file = FILES[name]
    assert scores(server, chat_part(file)) == scores(server, chat_part(as_seen(file)))
    assert scores(server, chat_part(file)) != scores(server, chat_part(saved(pattern(seed=5))))


def test_base64_may_be_wrapped_unpadded_or_in_the_other_alphabet(server):
    file = saved(IMAGE, "JPEG") + b"x"
    text = encoded(file)
    wrapped = "\r\n".join(text[i : i + 76] for i in range(0, len(text), 76))
    expected = scores(server, chat_part(file))
    for data in (wrapped, text.rstrip("="), text.replace("+", "-").replace("/", "_")):
        part = {"type": "image_url", "image_url": f"DATA:image/jpg;name=a.jpg;BASE64,{data}"}
        assert scores(server, part) == expected


@pytest.mark.parametrize(
    "name", ["clear", "JPEG turned by 6", "progressive JPEG", "WebP", "interlaced GIF"]
)
def test_a_file_that_is_cut_short_is_refused(server, name):
    for size in (20, len(FILES[name]) * 2 // 3):
        assert "damaged" in refusal(server, chat_part(FILES[name][:size]))


def test_what_is_no_picture_is_refused_with_the_cause(server):
    for url, cause in [
        ("data:image/png;base64,", "not a PNG, JPEG, WebP or GIF"),
        ("data:image/bmp;base64," + encoded(saved(IMAGE, "BMP")), "not a PNG, JPEG, WebP or GIF"),
        ("data:image/png;base64,ab$d", "not in base64"),
        ("data:image/svg+xml,<svg/>", "data URL"),
        ("data:image/png;base64," + encoded(saved(pattern(603, 3))), "200 times"),
        (f"{server.url}/web/icon.svg", "fetches no address"),
    ]:
        assert cause in refusal(server, {"type": "image_url", "image_url": {"url": url}})


def test_the_limits_are_settings(start_server, flags):
    server = start_server(
        *flags, env={"TERND_LIMITS_IMAGES": "2", "TERND_LIMITS_IMAGE_PIXELS": "6144"}
    )
    part = chat_part(saved(IMAGE))
    assert ask(server, part, part)[0] == 200
    status, reply = ask(server, part, part, part)
    assert (status, reply["error"]["param"]) == (400, "messages[0].content[2]")
    assert "limits.images" in reply["error"]["message"]
    assert "limits.image_pixels" in refusal(server, chat_part(saved(pattern(97, 64))))


def declaring(side):
    """A small file of each format that claims to be a square of that side."""
    jpeg, gif = bytearray(saved(IMAGE, "JPEG")), bytearray(saved(IMAGE, "GIF"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, side, side)
    struct.pack_into("<HH", gif, 6, side, side)
    webp = bytearray(FILES["animated WebP"])
    webp[24:30] = (side - 1).to_bytes(3, "little") * 2
    return [png_of(side, side, [bytes(3 * side)] * 9), jpeg, gif, webp]


def test_under_a_memory_cap_a_photo_is_served_and_a_bomb_is_never_decoded(start_server, flags):
    server = start_server(*flags, "--log-level", "debug")
    scores(server, chat_part(saved(IMAGE)))
    if not is_sanitized(server):
        cap = int(mebibytes(server, "VmData") + 160) << 20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
    scores(server, chat_part(saved(square("red", (4032, 3024)), "JPEG", 6)))
    for file in declaring(20_000):
        assert "20000 x 20000 pixels" in refusal(server, chat_part(file))
    assert "decoding a picture of 3024 x 4032" in server.log()
    assert "a picture of 20000" not in server.log()
