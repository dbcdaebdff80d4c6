import io
import random

import PIL.Image
import pytest

from handrail import HandrailError
from handrail.workspace.pictures import MAX_SENT_BYTES, picture


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def opened(image):
    return PIL.Image.open(io.BytesIO(image.data))


def test_a_picture_that_fits_is_left_as_it_is():
    data = saved(PIL.Image.new("RGB", (2000, 30)), "WEBP")

    assert picture(data).data == data


@pytest.mark.parametrize(
    ("mode", "format"), [("RGBA", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("I;16", "PNG"), ("1", "PNG")]
)
def test_a_tall_picture_is_scaled(mode, format):
    scaled = picture(saved(PIL.Image.new(mode, (400, 8000)), format))

    assert (opened(scaled).size, opened(scaled).get_format_mimetype()) == ((100, 2000), scaled.media_type)


def test_a_heavy_picture_is_compressed():
    noise = PIL.Image.frombytes("RGB", (1400, 1400), random.Random(0).randbytes(3 * 1400**2))

    assert len(picture(saved(noise, "PNG")).data) <= MAX_SENT_BYTES


def test_a_photograph_stays_upright():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # a quarter turn

    assert opened(picture(saved(PIL.Image.new("RGB", (4000, 100)), "JPEG", exif=exif))).size == (50, 2000)


def test_too_many_pixels_are_refused_before_they_are_decoded():
    with pytest.raises(HandrailError, match="120 megapixels"):
        picture(saved(PIL.Image.new("1", (12_000, 11_000)), "PNG"))
