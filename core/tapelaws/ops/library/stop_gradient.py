from tapelaws.ops.kit import Tensor, elementwise, op


@op(samples=elementwise().but(cases=30), meaning=lambda x: x, exact=True, sends_nothing=True)
def stop_gradient(x: Tensor) -> Tensor:
    """x itself."""
    return x
