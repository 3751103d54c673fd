"""The works that a methods paragraph cites."""

from collections.abc import Iterable

from heatproof.report.words import listed

_WORKS = {
    "Adebayo et al., 2018": "Sanity Checks for Saliency Maps. NeurIPS.",
    "Arias-Duart et al., 2022": "Focus! Rating XAI Methods and Finding Biases. IEEE WCCI.",
    "Bach et al., 2015": "On Pixel-Wise Explanations for Non-Linear Classifier "
    "Decisions by Layer-Wise Relevance Propagation. PLoS ONE.",
    "Chattopadhay et al., 2018": "Grad-CAM++: Generalized Gradient-Based Visual Explanations "
    "for Deep Convolutional Networks. WACV.",
    "Draelos and Carin, 2020": "Use HiResCAM instead of Grad-CAM for faithful explanations "
    "of convolutional neural networks. arXiv:2011.08891.",
    "Jiang et al., 2021": "LayerCAM: Exploring Hierarchical Class Activation Maps for "
    "Localization. IEEE Transactions on Image Processing.",
    "Petsiuk et al., 2018": "RISE: Randomized Input Sampling for Explanation of Black-box "
    "Models. BMVC.",
    "Quattrocchio, 2023-24": "Integration of Uncertainty into Explainability Methods to "
    "Enhance AI Transparency in Brain MRI Classification. "
    "Master's thesis.",
    "Ribeiro et al., 2016": "“Why Should I Trust You?”: Explaining the Predictions of Any "
    "Classifier. KDD.",
    "Rong et al., 2022": "A Consistent and Efficient Evaluation Strategy for "
    "Attribution Methods. ICML.",
    "Selvaraju et al., 2017": "Grad-CAM: Visual Explanations from Deep Networks via "
    "Gradient-Based Localization. ICCV.",
    "Smilkov et al., 2017": "SmoothGrad: removing noise by adding noise. arXiv:1706.03825.",
    "Sundararajan et al., 2017": "Axiomatic Attribution for Deep Networks. ICML.",
    "Wang et al., 2020": "Score-CAM: Score-Weighted Visual Explanations for "
    "Convolutional Neural Networks. CVPR Workshops.",
    "Zeiler and Fergus, 2014": "Visualizing and Understanding Convolutional Networks. ECCV.",
    "Zhang et al., 2025": "Finer-CAM: Spotting the Difference Reveals Finer Details for "
    "Visual Explanation. CVPR.",
}
METHODS = {
    "gradcam": ("Grad-CAM", "Selvaraju et al., 2017"),
    "gradcam++": ("Grad-CAM++", "Chattopadhay et al., 2018"),
    "layercam": ("LayerCAM", "Jiang et al., 2021"),
    "hirescam": ("HiResCAM", "Draelos and Carin, 2020"),
    "finercam": ("Finer-CAM", "Zhang et al., 2025"),
    "scorecam": ("Score-CAM", "Wang et al., 2020"),
    "scorecam-fast": ("an approximation of Score-CAM", "Wang et al., 2020"),
    "lrp": ("layer-wise relevance propagation", "Bach et al., 2015"),
    "smoothgrad": ("SmoothGrad", "Smilkov et al., 2017"),
    "intgrad": ("Integrated Gradients", "Sundararajan et al., 2017"),
    "lime": ("LIME", "Ribeiro et al., 2016"),
    "occlusion": ("occlusion", "Zeiler and Fergus, 2014"),
}
_SHORT = {"scorecam-fast": "fast Score-CAM", "lrp": "LRP"}


def method_name(name: str) -> str:
    """As a sentence calls it: "Grad-CAM" for `gradcam`. A user's own keeps its name."""
    plain, colon, settings = name.partition(":")
    title = _SHORT.get(plain) or METHODS.get(plain, (plain,))[0]
    return f"{title}{colon}{settings}"


def cited_methods(names: Iterable[str]) -> str:
    """As a paper calls them, each with its source and any settings of its own."""

    def cited(name: str) -> str:
        plain, _, settings = name.partition(":")
        if plain not in METHODS:
            return name
        title, work = METHODS[plain]
        return f"{title} ({work}; {settings})" if settings else f"{title} ({work})"

    return listed(map(cited, dict.fromkeys(names)), 20)


def references(text: str) -> list[str]:
    return [f"{work}. {title}" for work, title in _WORKS.items() if work in text]
