"""Faster CPU routes for the layers that dominate a step. They compute what PyTorch's own layers do.

docs/performance.md has the measurements that earn them their place.
"""
