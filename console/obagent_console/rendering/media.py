"""Images, audio, files and links. Nothing here makes the browser fetch an address by itself."""

import re
from typing import Final

from markupsafe import Markup

from obagent_console.web.templating import macros

_WEB_ADDRESS: Final = re.compile(r"https?://(?:[^/\\?#\s]*@)?([^/\\?#\s@]+)", re.IGNORECASE)
_DATA: Final = re.compile(
    r"data:(?:([\w.+-]+)/([\w.+-]+)|\w*(?=;))(?:; ?[\w.+-]+(?:=[^,;]{0,200})?){0,9}?(;base64)?,",
    re.IGNORECASE,
)


def is_web_address(address: str) -> bool:
    return _WEB_ADDRESS.match(address) is not None


def is_data(address: str) -> bool:
    """False for words that only begin like an address."""
    data = _DATA.match(address)
    return data is not None and " " not in address[data.end() :]


def media(address: str, modality: str = "", name: str = "") -> Markup:
    """What an address holds. Inline data shows at once; a remote image waits for a click.

    `modality` is `image`, `audio` or anything else for a file. Inline data may name its own.
    """
    draw = macros("values/media.html")
    if data := _DATA.match(address):
        family, subtype, encoding = (group.lower() for group in data.groups(""))
        if "image" in (family, modality):
            return Markup(draw.image(address, name))
        if "audio" in (family, modality):
            return Markup(draw.audio(address))
        # Under its own type, an HTML file opened in a new tab would run.
        inert = f"data:application/octet-stream{encoding},{address[data.end() :]}"
        return Markup(draw.download(inert, name or f"file.{subtype or 'bin'}"))
    if web := _WEB_ADDRESS.match(address):
        if modality == "image":
            return Markup(draw.remote_image(address, web[1], name))
        return Markup(draw.link(address, name))
    return Markup(draw.unreachable(address))


def gallery(addresses: object) -> Markup:
    """The images at one address or a list of them. Anything that is no string is left out."""
    listed = addresses if isinstance(addresses, list) else [addresses]
    images = [media(address, "image") for address in listed if address and isinstance(address, str)]
    return (
        Markup('<div class="gallery">{}</div>').format(Markup().join(images))
        if images
        else Markup()
    )
