"""Genes that cells of any type switch on for a while. In part of a type's cells, they mark no new type."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._types import Flags, Positions

_PROGRAMMES = {
    "immediate early, as after dissociation": """
        ATF3 BTG2 CEBPB CEBPD CYR61 CCN1 DUSP1 DUSP2 EGR1 EGR2 EGR3 FOS FOSB GADD45B GADD45G IER2 IER3 IER5 JUN JUNB
        JUND KLF6 NFKBIA NFKBIZ NR4A1 NR4A2 NR4A3 PPP1R15A RHOB SOCS3 TNFAIP3 ZFP36""",
    "heat shock and unfolded proteins": """
        ATF4 BAG3 DDIT3 DNAJA1 DNAJB1 DNAJB4 HERPUD1 HSP90AA1 HSP90AB1 HSPA1A HSPA1B HSPA5 HSPA6 HSPA8 HSPB1 HSPD1
        HSPE1 HSPH1 SQSTM1 TRIB3 UBB UBC""",
    "metals": "MT1 MT1E MT1F MT1G MT1H MT1X MT2 MT2A",
    "interferon": """
        CXCL9 CXCL10 CXCL11 GBP1 IFI6 IFI44 IFI44L IFIT1 IFIT2 IFIT3 IRF7 ISG15 ISG20 LY6E MX1 MX2 OAS1 OAS2 OAS3 OASL
        RSAD2 STAT1 USP18 XAF1""",
}
_SYMBOLS = frozenset(" ".join(_PROGRAMMES.values()).split())


def marks_a_state(genes: Genes, which: Positions | slice = slice(None)) -> Flags:
    """For human or mouse symbols."""
    symbols = genes.names if genes.symbols is None else genes.symbols
    return np.array([symbol.upper() in _SYMBOLS for symbol in symbols[which].tolist()], np.bool_)
