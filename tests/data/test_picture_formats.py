"""Files as cameras and instruments write them. inputs/README.md describes the stored ones."""

import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from golden import REPO
from helpers import read_dataset, succeed
from PIL import Image

from stylegan2ada_bmc.config.shape import Size
from stylegan2ada_bmc.data import pictures
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.errors import InputError

CASES = REPO / "tests/inputs/cases"
CARD = np.array([(200, 40, 40), (40, 180, 60), (40, 60, 200), (230, 210, 50)])
CLEAR_CARD = [(200, 40, 40, 255), (40, 180, 60, 255), (40, 60, 200, 128), (255, 255, 255, 0)]
WIDE_GAMUT = REPO / "tests/inputs/images/icc_wide_gamut.png"
WIDE_GAMUT_CARD = [(196, 68, 68), (67, 172, 84), (63, 79, 174), (215, 201, 92)]
RAMP = np.arange(256).reshape(8, 32)
COLOUR_RAMP = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def shown(content, keep_alpha=False, window=None):
    """The pixels, whose size and colours the header must have foretold."""
    with pictures.reading("picture"):
        picture = pictures.open_picture(io.BytesIO(content))
        size = picture.size()
        image = pictures.as_shown(picture, keep_alpha, window)
    assert image.size == size
    assert picture.may_be_transparent or image.mode != "RGBA"
    return np.asarray(image, int)


def assert_near(pixels, expected, levels):
    assert pixels.shape == np.shape(expected)
    assert np.abs(pixels.astype(int) - expected).max() <= levels


def quadrants(pixels):
    rows, columns = pixels.shape[0] // 4, pixels.shape[1] // 4
    return pixels[[rows, rows, 3 * rows, 3 * rows], [columns, 3 * columns, columns, 3 * columns]]


def scaled(levels, white, dtype):
    values = levels * (white / 255)
    return (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)


def tiff(values, **options):
    file = io.BytesIO()
    options.setdefault("photometric", "minisblack" if values.ndim == 2 else "rgb")
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def both_ways(folder, tmp_path):
    """The pixels, NHWC, which training and converting must agree on."""
    dataset = Dataset(open_source(str(folder)))
    pixels = dataset.load(np.arange(len(dataset)))[0].transpose(0, 2, 3, 1)
    succeed("dataset_tool", f"--source={folder}", f"--dest={tmp_path}/out.zip", "--workers=1")
    np.testing.assert_array_equal(read_dataset(tmp_path / "out.zip")[0].reshape(pixels.shape), pixels)
    return pixels


@pytest.mark.parametrize("case", ["tiff-12-bit", "tiff-16-bit-min-is-white"])
def test_the_tiff_cases(case, tmp_path):
    assert_near(
        both_ways(CASES / case / "in", tmp_path)[0, ..., 0], np.asarray(Image.open(CASES / case / "want.png")), 1
    )


def test_the_thermal_case(tmp_path):
    counts = np.stack([np.asarray(Image.open(path)) for path in sorted(CASES.glob("narrow-16-bit/in/*"))])
    assert_near(both_ways(CASES / "narrow-16-bit/in", tmp_path)[..., 0], (counts - 7200.0) * 255 / 300, 0.501)


def test_the_avif_case(tmp_path):
    pixels = both_ways(CASES / "avif-crop/in", tmp_path)
    assert_near(pixels, np.broadcast_to((255, 0, 0), (1, 16, 16, 3)), 2)


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [("crop-turned-alpha", (24, 40), CLEAR_CARD), ("crop-mirrored", (40, 24), CARD)],
)
def test_an_avif_is_cropped_before_it_is_turned(name, size, expected):
    card = np.reshape(expected, (2, 2, -1)).repeat(size[1] // 2, 0).repeat(size[0] // 2, 1)
    assert_near(shown((CASES / f"avif/{name}.avif").read_bytes(), keep_alpha=True), card, 0)


def test_an_avif_made_of_tiles_is_cropped_too():
    pixels = shown((CASES / "avif/crop-grid.avif").read_bytes())
    assert_near(pixels, np.reshape(CARD, (2, 2, -1)).repeat(len(pixels) // 2, 0).repeat(pixels.shape[1] // 2, 1), 0)


def test_an_avif_without_a_crop_is_turned():
    exif = Image.Exif()
    exif[274] = 6
    assert shown(saved(Image.new("RGB", (40, 24)), "AVIF", exif=exif)).shape == (40, 24, 3)


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [
        ("heic/small.heic", (40, 24), CARD),
        ("heic/turned.heic", (64, 96), CARD),
        ("heic/10-bit.hif", (64, 64), CARD),
        ("heic/grey-10-bit.heic", (64, 64), [30, 100, 170, 240]),
        ("heic/alpha.heic", (64, 64), CLEAR_CARD),
        ("heic/profile.heic", (64, 64), WIDE_GAMUT_CARD),
        ("heic/display-p3.heic", (64, 64), CARD),
        ("avif/display-p3.avif", (64, 64), CARD),
        # Black, a grey card at 26 cd/m², white paper at 203 and a highlight at 1,000.
        ("heic/pq.hif", (64, 64), [(level,) * 3 for level in (0, 100, 244, 255)]),
        ("heic/hlg.hif", (64, 64), [(level,) * 3 for level in (0, 100, 244, 255)]),
    ],
)
def test_what_phones_write(name, size, expected):
    pixels = shown((CASES / name).read_bytes(), keep_alpha=True)
    assert pixels.shape[1::-1] == size
    assert_near(quadrants(pixels), expected, 4)


def test_a_folder_of_heic_is_read_whole():
    assert Dataset(open_source(str(CASES / "heic")), resolution=8).info.count == 9


@pytest.mark.parametrize(
    ("dtype", "white", "options"),
    [
        ("u2", 65535, {"byteorder": ">", "compression": "lzw", "predictor": True}),
        ("u2", 65535, {"tile": (16, 16), "bigtiff": True, "byteorder": ">"}),
        ("u2", 1023, {"bitspersample": 10}),
        ("u2", 4095, {"bitspersample": 12}),
        ("u2", 16383, {"bitspersample": 14}),
        ("i2", 32767, {"byteorder": ">", "compression": "zlib"}),
        ("i4", 65535, {}),
        ("f2", 1, {}),
        ("f4", 1, {"byteorder": ">", "compression": "zlib"}),
        ("f8", 1, {}),
    ],
)
def test_tiff_samples_of_every_kind(dtype, white, options):
    assert_near(shown(tiff(scaled(RAMP, white, dtype), **options)), RAMP, 0)
    assert_near(shown(tiff(scaled(RAMP, white, dtype), photometric="miniswhite", **options)), 255 - RAMP, 0)
    colour = scaled(COLOUR_RAMP, white, dtype)
    assert_near(shown(tiff(colour, **options)), COLOUR_RAMP, 0)
    assert_near(shown(tiff(colour.transpose(2, 0, 1), planarconfig="separate", **options)), COLOUR_RAMP, 0)


@pytest.mark.parametrize(("dtype", "low", "step"), [("i1", -128, 1), ("i2", -1024, 16), ("u4", 2**31 - 999, 9)])
def test_signed_and_wide_tiff_samples_keep_their_order(dtype, low, step):
    assert_near(shown(tiff((low + step * RAMP).astype(dtype)), window=(low, low + 255 * step)), RAMP, 0)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
@pytest.mark.parametrize("colour", [[200], [200, 40, 100]])
@pytest.mark.parametrize("extra", ["assocalpha", "unassalpha"])
def test_tiff_alpha_comes_out_straight(dtype, white, colour, extra):
    stored = [level * (0.6 if extra == "assocalpha" else 1) for level in colour]
    values = scaled(np.full((4, 4, len(colour) + 1), [*stored, 153]), white, dtype)
    content = tiff(values, photometric="minisblack" if len(colour) == 1 else "rgb", extrasamples=[extra])
    assert_near(shown(content, keep_alpha=True)[0, 0], [*np.resize(colour, 3), 153], 1)
    assert_near(shown(content)[0, 0].reshape(-1), np.array(colour) * 0.6 + 102, 1)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_is_turned_once_and_has_its_profile_applied(dtype, white, compression):
    stored = scaled(np.rot90(RAMP), white, dtype)
    assert_near(shown(tiff(stored, compression=compression, extratags=[(274, "H", 1, 6)])), RAMP, 0)
    wide = Image.open(WIDE_GAMUT)
    content = tiff(scaled(np.asarray(wide), white, dtype), compression=compression, iccprofile=wide.info["icc_profile"])
    assert_near(quadrants(shown(content)), WIDE_GAMUT_CARD, 1)


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize("mode", ["YCbCr", "CMYK", "LAB"])
def test_tiff_colour_spaces(mode, compression):
    card = Image.fromarray(np.uint8(WIDE_GAMUT_CARD).reshape(2, 2, 3).repeat(8, 0).repeat(8, 1))
    assert_near(quadrants(shown(saved(card.convert(mode), "TIFF", compression=compression))), WIDE_GAMUT_CARD, 4)


def test_uncompressed_planes_are_not_taken_for_plain_bytes():
    planes = np.full((4, 4, 4), (120, 24, 60, 153), np.uint8).transpose(2, 0, 1)
    content = tiff(planes, planarconfig="separate", extrasamples=["assocalpha"])
    assert shown(content, keep_alpha=True, window=(0, 9))[0, 0].tolist() == [200, 40, 100, 153]
    with pytest.raises(pictures.Unreadable, match="not supported"):
        shown(tiff(planes.astype(np.uint16), planarconfig="separate", photometric="separated"))


def test_bands_that_are_not_colours_are_never_dropped():
    content = tiff(np.ones((4, 4, 5), np.uint16), photometric="minisblack", planarconfig="contig")
    with pytest.raises(pictures.Unreadable, match="several bands"):
        shown(content)


def test_floats_may_overshoot_or_be_missing():
    values = np.array([[-0.01, 0.2, 1.02, np.nan, np.inf]], np.float32)
    assert shown(tiff(values)).tolist() == [[0, 51, 255, 0, 255]]
    with pytest.raises(pictures.Unreadable, match="outside 0 to 1"):
        shown(tiff(values * 300))


def test_16_bit_colour_keeps_the_pixels_that_pillow_gives():
    values = np.random.default_rng(0).integers(0, 65536, (8, 8, 3), np.uint16)
    for content in (tiff(values), imagecodecs.png_encode(values)):
        assert_near(shown(content), np.asarray(Image.open(io.BytesIO(content))), 0)


@pytest.mark.parametrize("levels", [RAMP, COLOUR_RAMP], ids=["grey", "colour"])
def test_a_window_sees_the_low_bytes_in_every_format(levels):
    values = (1000 + levels).astype(np.uint16)
    header = b"P5" if levels.ndim == 2 else b"P6"
    for content in (
        tiff(values),
        imagecodecs.png_encode(values),
        imagecodecs.jpeg2k_encode(values, reversible=True, bitspersample=12),
        header + b" 32 8 4095\n" + values.astype(">u2").tobytes(),
    ):
        assert_near(shown(content, window=(1000, 1255)), levels, 0)


@pytest.mark.parametrize("maxval", [15, 255, 1023, 65535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_netpbm_maxval_is_white(magic, maxval):
    levels = (RAMP if magic in ("P2", "P5") else COLOUR_RAMP) // 17 * 17
    values = scaled(levels, maxval, ">u2" if maxval > 255 else "u1")
    body = values.tobytes() if magic in ("P5", "P6") else " ".join(map(str, values.flat)).encode()
    assert_near(shown(f"{magic}\n# a note\n32 8\n{maxval}\n".encode() + body), levels, 0)


@pytest.mark.parametrize("codec", ["j2k", "jp2"])
@pytest.mark.parametrize("bits", [4, 8, 9, 12, 16])
@pytest.mark.parametrize("levels", [RAMP // 17 * 17, COLOUR_RAMP // 17 * 17], ids=["grey", "colour"])
def test_jpeg_2000_white_is_white(levels, bits, codec):
    values = scaled(levels, 2**bits - 1, "u2" if bits > 8 else "u1")
    assert_near(
        shown(imagecodecs.jpeg2k_encode(values, codecformat=codec, reversible=True, bitspersample=bits)), levels, 0
    )


def test_signed_jpeg_2000():
    content = imagecodecs.jpeg2k_encode((RAMP - 100).astype(np.int16), reversible=True)
    assert_near(shown(content, window=(-100, 155)), RAMP, 0)


def test_a_jpeg_2000_profile_is_applied():
    wide = Image.open(WIDE_GAMUT)
    content, box = saved(wide, "JPEG2000"), b"colr\2\0\0" + wide.info["icc_profile"]
    header, colours = content.index(b"jp2h") - 4, content.index(b"colr") - 4
    inner = content[header + 4 : colours] + struct.pack(">I", len(box) + 4) + box
    content = content[:header] + struct.pack(">I", len(inner) + 4) + inner + content[colours + 15 :]
    assert_near(quadrants(shown(content)), WIDE_GAMUT_CARD, 1)


def test_16_bit_grey_with_alpha_is_grey():
    content = imagecodecs.png_encode(np.full((4, 4, 2), (100 * 257, 153 * 257), np.uint16))
    assert_near(shown(content), np.full((4, 4), 162), 0)
    assert_near(shown(content, keep_alpha=True, window=(0, 65535))[0, 0], (100, 100, 100, 153), 0)


@pytest.mark.parametrize(
    ("bits", "colour_type", "row", "clear", "other"),
    [
        (2, 0, bytes([0b01100000]), [1], 170),
        (4, 0, bytes([0x5A]), [5], 170),
        (16, 0, struct.pack(">2H", 25700, 25701), [25700], 100),
        (16, 2, struct.pack(">6H", *[25700] * 5, 25701), [25700] * 3, 100),
    ],
)
def test_a_png_s_transparent_colour_at_every_depth(bits, colour_type, row, clear, other):
    chunks = [
        png_chunk(b"IHDR", struct.pack(">2I5B", 2, 1, bits, colour_type, 0, 0, 0)),
        png_chunk(b"tRNS", np.array(clear, ">u2").tobytes()),
        png_chunk(b"IDAT", zlib.compress(b"\0" + row)),
        png_chunk(b"IEND", b""),
    ]
    pixels = shown(b"\x89PNG\r\n\x1a\n" + b"".join(chunks), keep_alpha=True)
    assert pixels.tolist() == [[[255, 255, 255, 0], [other, other, other, 255]]]


@pytest.mark.parametrize("window", [None, (0, 65535)])
@pytest.mark.parametrize("levels", [RAMP, COLOUR_RAMP], ids=["grey", "colour"])
def test_a_16_bit_png_is_turned(levels, window):
    exif = Image.Exif()
    exif[274] = 6
    content = imagecodecs.png_encode(np.ascontiguousarray(scaled(np.rot90(levels), 65535, "u2")))
    content = content[:33] + png_chunk(b"eXIf", exif.tobytes()[6:]) + content[33:]
    assert_near(shown(content, window=window), levels, 0)


def test_a_tga_s_unused_fourth_byte_hides_nothing():
    assert shown(saved(Image.new("RGBA", (4, 4), (200, 40, 40, 0)), "TGA"))[0, 0].tolist() == [200, 40, 40]
    assert shown(saved(Image.new("RGBA", (4, 4), (0, 0, 0, 51)), "TGA"))[0, 0].tolist() == [204, 204, 204]


def test_files_that_are_cut_short_are_unreadable(capfd, caplog):
    values = np.random.default_rng(0).integers(0, 65536, (32, 32, 3), np.uint16)
    for content in (
        tiff(values),
        tiff(values, compression="zlib", rowsperstrip=4),
        tiff(values, compression="lzw"),
        imagecodecs.png_encode(values),
        imagecodecs.jpeg2k_encode(values, reversible=True),
        b"P6 32 32 65535\n" + values.tobytes(),
        (CASES / "heic/turned.heic").read_bytes(),
        (CASES / "avif-crop/in/p.avif").read_bytes(),
    ):
        for length in (12, 30, len(content) * 9 // 10):
            with pytest.raises(pictures.Unreadable):
                shown(content[:length], window=(0, 100))
    assert capfd.readouterr().err + caplog.text == ""


def test_a_vast_deep_tiff_is_refused_from_its_header(tmp_path):
    (tmp_path / "vast.tif").write_bytes(tiff(np.zeros((4, 4), np.float64)))
    with tifffile.TiffFile(tmp_path / "vast.tif", mode="r+b") as file:
        for side in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[side].overwrite(17_000)
    with pytest.raises(InputError, match="past the limit"):
        pictures.read_fitted(tmp_path / "vast.tif", Size(4, 4), 1)


def test_ordinary_pictures_need_none_of_the_further_packages():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["imagecodecs", "imageio_ffmpeg", "pi_heif", "tifffile"]))
from stylegan2ada_bmc.data import catalogue, dataset
print(dataset.Dataset(catalogue.open_source({str(WIDE_GAMUT.parent)!r}), resolution=8).info.count)"""
    assert subprocess.run([sys.executable, "-c", program], cwd=REPO, capture_output=True, text=True).stdout == "24\n"
