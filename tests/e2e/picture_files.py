"""Pictures as programs save them, and the parts in which each dialect sends one."""

import base64
import io
import struct
import zlib

import anthropic
import numpy as np
import ollama
from PIL import Image, ImageDraw, ImageOps

ORIENTATION = 0x0112


def pattern(width=96, height=64, seed=0):
    """No turn or mirror leaves it as it is."""
    y, x = np.mgrid[:height, :width]
    planes = [x * 5 + seed * 40, y * 7 + x // 9 * 31, (x // 11 + y // 7) % 2 * 200 + y]
    return Image.fromarray(np.stack(planes, axis=-1).astype(np.uint8))


def square(colour, size=(512, 512)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).rectangle([side * n // 4 for n in (1, 3) for side in size], colour)
    return image


def saved(image, kind="PNG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = orientation
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_seen(file):
    """A plain PNG of what Pillow finds in the file, upright and on white."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":
        image = Image.fromarray(np.rint(np.array(image) / 257).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return saved(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def png_of(width, height, rows, depth=8, is_interlaced=False):
    """An RGB file from its rows of bytes, of which there may be too few."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, is_interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def interlaced_16_bit_png(image):
    """Pillow reads such a file, but writes none."""
    pixels = (np.array(image).astype(np.uint16) * 257).astype(">u2")
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row.tobytes() for y, x, down, across in passes for row in pixels[y::down, x::across]]
    return png_of(*image.size, rows, 16, is_interlaced=True)


def encoded(file):
    return base64.b64encode(file).decode()


def data_url(file):
    """The type is right only for a PNG."""
    return "data:image/png;base64," + encoded(file)


def chat_part(file, **fields):
    return {"type": "image_url", "image_url": {"url": data_url(file), **fields}}


def responses_part(file):
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def messages_part(file):
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": encoded(file)},
    }


def ask_each_dialect(server, file, question, tokens):
    """Gives the prompt's size and the greedy reply of each of the four, by its official client."""
    text = {"type": "text", "text": question}
    chat = server.client.chat.completions.create(
        model="any",
        temperature=0,
        max_tokens=tokens,
        messages=[{"role": "user", "content": [chat_part(file), text]}],
    )
    content = [responses_part(file), text | {"type": "input_text"}]
    response = server.client.responses.create(
        model="any",
        temperature=0,
        max_output_tokens=tokens,
        input=[{"role": "user", "content": content}],
    )
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    message = anthropic.Anthropic(
        base_url=server.url, api_key="unused", http_client=direct
    ).messages.create(
        model="any",
        extra_body={"temperature": 0},
        max_tokens=tokens,
        messages=[{"role": "user", "content": [messages_part(file), text]}],
    )
    line = ollama.Client(server.url, trust_env=False).chat(
        "any",
        [{"role": "user", "content": question, "images": [file]}],
        options={"temperature": 0, "num_predict": tokens},
    )
    usage = message.usage
    return [
        (chat.usage.prompt_tokens, chat.choices[0].message.content),
        (response.usage.input_tokens, response.output_text),
        (usage.input_tokens + (usage.cache_read_input_tokens or 0), message.content[0].text),
        (line.prompt_eval_count, line.message.content),
    ]
