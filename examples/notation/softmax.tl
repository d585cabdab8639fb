# The softmax of each row. Taking off the maximum keeps exp from overflowing.
input x: f32[rows, columns]
peak[i] = max(j) x[i, j]
e[i, j] = exp(x[i, j] - peak[i])
scale[i] = 1 / sum(j) e[i, j]
output y[i, j] = e[i, j] * scale[i]
