"""Image I/O, EXIF, transforms, boxes, tiling and drawing."""
