"""EO Deep Learning: deep learning on imagery, for QGIS Processing."""


def classFactory(iface: object) -> object:
    """QGIS's way in. The engine shares this package, so nothing of QGIS is imported before now."""
    from .qgis_side.plugin import Plugin

    return Plugin(iface)
