# A 5x5 box blur, down the columns and then along the rows. The edge repeats.
input image: f32[h, w]
columns[y, x] = (sum(d < 5) image[y + d - 2, x; clamp]) * 0.2
output blurred[y, x] = (sum(d < 5) columns[y, x + d - 2; clamp]) * 0.2
