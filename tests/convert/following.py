"""Compares a converted module with PyTorch's own run of it."""

import copy

import numpy as np
import torch

from tapelaws.pytorch import convert


def assert_close(ours, theirs, tolerance):
    theirs = theirs.detach().numpy()
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * (1 + abs(theirs).max(initial=0)))


def assert_follows_pytorch(module, *calls, tolerance=1e-11):
    """The outputs, the gradients and the buffers, over these calls in a row."""
    model, theirs = convert(module, *calls[0]), copy.deepcopy(module)
    for inputs in calls:
        ours, expected = model(*inputs), theirs(*copy.deepcopy(inputs))
        assert_close(ours.value, expected, tolerance)
        seed = torch.randn_like(expected)
        ours.backward(seed.numpy())
        expected.backward(seed)
        for name, weight in theirs.named_parameters():
            if weight.grad is None:
                assert model.parameters[name].grad is None
            else:
                assert_close(model.parameters[name].grad, weight.grad, tolerance)
    state = model.state_dict()
    assert list(state) == list(theirs.state_dict())
    for name, expected in theirs.state_dict().items():
        assert_close(state[name].numpy(), expected, tolerance)
    return model
