"""The slow part of the application, which runs as a job. Only this module needs Pillow."""

from pathlib import Path

from PIL import Image, ImageOps


def thumbnail(path: str, width: int) -> dict[str, object]:
    target = Path(path).with_suffix(".png")
    with Image.open(path) as image:
        print(f"{image.format}, {image.width} x {image.height}")
        small = ImageOps.contain(ImageOps.exif_transpose(image).convert("RGBA"), (width, width))
    small.save(target)
    return {"path": str(target), "width": small.width, "height": small.height}
