"""Turns a licence's name into card metadata. The Hub refuses a `license` that is not one of its own."""

import re

from soup_tui.engine.privacy.scrubbing import scrubbed

# From https://huggingface.co/docs/hub/repositories-licenses
_HUB_IDENTIFIERS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
    bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0
    cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0
    cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0
    cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m deepfloyd-if-license
    ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gemma gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0
    lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by
    ofl-1.1 openrail openrail++ osl-3.0 other pddl postgresql unknown unlicense wtfpl zlib
"""
HUB_LICENSES = frozenset(_HUB_IDENTIFIERS.split())


def license_metadata(name: str | None) -> dict[str, object]:
    """Return the front matter for a licence, or for several with commas between them."""
    identifiers = [re.sub(r"\s+", "-", each.strip().lower()) for each in scrubbed(name or "").split(",")]
    if not any(identifiers):
        return {}
    if HUB_LICENSES.issuperset(identifiers):
        return {"license": identifiers if len(identifiers) > 1 else identifiers[0]}
    return {"license": "other", "license_name": re.sub(r"[^a-z0-9.]+", "-", "-".join(identifiers)).strip("-")}
