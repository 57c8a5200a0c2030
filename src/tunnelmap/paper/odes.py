"""Trained neural ODEs, narrow and augmented."""

import numpy as np

from tunnelmap.paper.result import Experiment, Materials, Result, claim, side_by_side
from tunnelmap.paper.sample_networks import plane
from tunnelmap.rounding import lower


def _trained(materials: Materials) -> Result:
    narrow, wide = (rows for _, rows in materials.rows["ode"].groupby("width"))
    closed = {name: rows["outcome"].eq("closed").sum() for name, rows in (("narrow", narrow), ("wide", wide))}
    figure = side_by_side(
        {
            f"narrow: closed in {closed['narrow']} of {len(narrow)} seeds": materials.typical(narrow),
            f"augmented: closed in {closed['wide']} of {len(wide)} seeds": materials.typical(wide),
        }
    )
    # Their verdicts take the theorem for granted, so it is tried on what it says of the flow.
    least = min(
        np.linalg.det(materials.network(row).jacobians(plane(9))).min() for _, row in narrow.iterrows()
    )
    claims = [
        claim(
            "A narrow neural ODE has no critical point",
            "Theorem 3.9",
            f"the flow's Jacobian determinant is {lower(least, 1)} or more in {len(narrow)} trained networks",
            least > 0,
        ),
        claim(
            "An augmented neural ODE can close the region",
            "Section 2.1",
            f"closed in {closed['wide']} of {len(wide)} networks of width 3",
            closed["wide"],
        ),
    ]
    return Result(
        f"Typical neural ODEs of width 2 and 3 on Circle, of {len(wide)} seeds each.", figure, claims
    )


EXPERIMENT = Experiment(
    "ode",
    "Neural ODEs",
    _trained,
    {"ode": "model=ode model.width=[2,3] train.epochs=40 train.lr=0.03"},
    seeds=16,
)
