"""Images, boxes, detectors and pixel edits."""
