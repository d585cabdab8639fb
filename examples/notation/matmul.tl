# A matrix product. Try: tenlo bench matmul.tl --dim m=1024 --dim k=1024 --dim n=1024
input a: f32[m, k]
input b: f32[k, n]
output c[i, j] = sum(k) a[i, k] * b[k, j]
