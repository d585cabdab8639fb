# Attention for each head. It compiles to one kernel that never stores the scores.
input q: f32[heads, queries, 64]
input k: f32[heads, keys, 64]
input v: f32[heads, keys, 64]
score[h, i, j] = (sum(d) q[h, i, d] * k[h, j, d]) / 8
peak[h, i] = max(j) score[h, i, j]
e[h, i, j] = exp(score[h, i, j] - peak[h, i])
total[h, i] = sum(j) e[h, i, j]
output y[h, i, d] = sum(j) e[h, i, j] / total[h, i] * v[h, j, d]
