"""The kernels that bin rows, grow boosted trees and add them up."""
