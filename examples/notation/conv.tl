# A 3x3 convolution that keeps the size of the image, with zeros around it.
input image: f32[batch, channels, h, w]
input weight: f32[filters, channels, 3, 3]
output result[n, f, y < h, x < w] = sum(c, r, s) image[n, c, y + r - 1, x + s - 1] * weight[f, c, r, s]
