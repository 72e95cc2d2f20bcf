"""A small picture of each image, by which its copies are recognised."""

import cv2
import numpy as np

SIDE = 32


def signature(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).ravel()
