"""Highway layers (Srivastava et al. 2015)."""

from keras_curriculum.highway.layers import Highway, HighwayConv1D, HighwayConv2D

__all__ = ["Highway", "HighwayConv1D", "HighwayConv2D"]
