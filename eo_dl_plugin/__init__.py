"""EO Deep Learning: deep learning on imagery, for QGIS Processing."""
