# The releases with formats 1 and 2 ran `fit` and `sample` on these made-up shots, and left the folders.
output: format-2
data: {path: shots.csv}
model:
  bounds: {p_rad: [0, 4]}
sample: {count: 3}
