# "Computer Aided Diagnostic System for Detection of Leukemia using Microscopic Images", tables 3 to 5.
name: texture-svm
method: texture-svm
labels: hopkins
classes: [lymphocyte, blast]
per_class: 200
runs:
  - {name: nucleus texture (13), features: [nucleus_glcm]}
  - {name: cytoplasm texture (13), features: [cytoplasm_glcm]}
  - {name: nucleus shape (11), features: [nucleus_shape]}
  - {name: cytoplasm shape (11), features: [cytoplasm_shape]}
  - {name: both textures (26), features: [nucleus_glcm, cytoplasm_glcm]}
  - {name: both shapes (22), features: [nucleus_shape, cytoplasm_shape]}
  - {name: textures and cytoplasm shape (37), features: [nucleus_glcm, cytoplasm_glcm, cytoplasm_shape]}
  - {name: textures and nucleus shape (37)}
  - {name: textures and shapes (48), features: [nucleus_glcm, cytoplasm_glcm, nucleus_shape, cytoplasm_shape]}
