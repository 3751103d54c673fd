"""What a reader calls the scores, the regions and a rate of dropout."""

SCORES = {
    "confidence": "confidence",
    "vote_share": "vote share",
    "entropy": "predictive entropy",
    "mutual_information": "mutual information",
    "map_correlation": "map correlation",
    "spread": "map spread",
}
REGION_NAMES = {
    "variability_agree": "Variability, agreeing",
    "variability_dissent": "Variability, dissenting",
    "uncertainty_agree": "Uncertainty, agreeing",
    "uncertainty_dissent": "Uncertainty, dissenting",
    "variability_overlap": "Variability overlap",
    "uncertainty_overlap": "Uncertainty overlap",
    "total_overlap": "Total overlap",
}


def dropout_rate(rate: object) -> str:
    return "the model's own dropout" if rate == "own" else f"dropout at rate {rate}"
