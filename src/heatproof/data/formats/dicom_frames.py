"""One frame's stored values, without reading the others or the header again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from heatproof.errors import ImageError

_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


@dataclass
class DicomFile:
    """A data set whose pixels are still on disk."""

    path: Path
    dataset: Any
    frames: int

    def frame(self, index: int) -> np.ndarray:
        from pydicom.encaps import encapsulate
        from pydicom.pixels import as_pixel_options, pixel_array

        dataset, decoder = self.dataset, self._decoder
        if self.frames == 1 or decoder.UID.is_deflated:
            return pixel_array(dataset, index=index)
        keyword, element = self._element
        options = as_pixel_options(dataset, pixel_keyword=keyword, pixel_vr=element.VR or "OW")
        with self.path.open("rb") as file:
            if decoder.is_encapsulated and len(self._fragments) == self.frames:
                # Without a table of offsets, pydicom walks past every earlier frame.
                file.seek(self._fragments[index] + 4)
                content = file.read(int.from_bytes(file.read(4), "little"))
                options.pop("extended_offsets", None)
                options["number_of_frames"] = 1
                return decoder.as_array(encapsulate([content]), index=0, **options)[0]
            if dataset.BitsAllocated == 1 and decoder.is_native:
                # A frame may start inside a byte, and pydicom then reads one byte too few.
                count = dataset.Rows * dataset.Columns
                start, skipped = divmod(index * count, 8)
                file.seek(element.value_tell + start)
                packed = np.frombuffer(file.read((skipped + count + 7) // 8), np.uint8)
                bits = np.unpackbits(packed, bitorder="little")[skipped : skipped + count]
                return bits.reshape(dataset.Rows, dataset.Columns)
            file.seek(element.value_tell)
            return decoder.as_array(file, index=index, **options)[0]

    @cached_property
    def _element(self) -> tuple[str, Any]:
        keyword = next(keyword for keyword in _KEYWORDS if keyword in self.dataset)
        return keyword, self.dataset.get_item(keyword, keep_deferred=True)

    @cached_property
    def _fragments(self) -> list[int]:
        from pydicom.encaps import parse_basic_offsets, parse_fragments

        with self.path.open("rb") as file:
            file.seek(self._element[1].value_tell)
            parse_basic_offsets(file)
            return parse_fragments(file)[1]

    @cached_property
    def _decoder(self) -> Any:
        from pydicom import uid
        from pydicom.pixels import get_decoder

        # Files from before 1993's file format have no header, and this syntax.
        meta = self.dataset.file_meta
        syntax = meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        if syntax not in uid.AllTransferSyntaxes or syntax in uid.MPEGTransferSyntaxes:
            raise ImageError(
                "this DICOM file holds video or a private encoding. Export its frames."
            )
        decoder = get_decoder(syntax)
        # Pillow, which is always there, stops at 8 bits for plain JPEG.
        only_pillow = decoder.available_plugins == ("pillow",)
        if not decoder.is_available or (
            only_pillow and syntax == uid.JPEGExtended12Bit and self.dataset.BitsStored > 8
        ):
            package = "pylibjpeg pylibjpeg-openjpeg" if "2000" in syntax.name else "python-gdcm"
            if syntax == uid.JPEGExtended12Bit:
                package = "pylibjpeg pylibjpeg-libjpeg"
            raise ImageError(f"no decoder for {syntax.name}. Install one: pip install {package}")
        return decoder
