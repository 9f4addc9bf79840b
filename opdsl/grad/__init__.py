"""Derivatives: from an op to the op that computes the gradients of its inputs."""

from opdsl.grad.signature import no_derivative
from opdsl.grad.transform import derivative, derivative_signature

__all__ = ["derivative", "derivative_signature", "no_derivative"]
