# Every method on barcelona's five mature types, and every segmenter on the cells that have masks.
name: ranking
labels: barcelona
classes:
  neutrophil: [band_neutrophil, segmented_neutrophil]
  lymphocyte: lymphocyte
  monocyte: monocyte
  eosinophil: eosinophil
  basophil: basophil
per_class: 150
runs:
  - {method: builtin}
  - {method: adapt}
  - {method: cascade}
  - {method: texture-svm}
  - {method: selected-svm}
  - {method: fine-tune}
  - {method: transfer-svm}
  - {name: cascade on network outlines, method: cascade, segmenter: network}
  - {name: texture-svm on network outlines, method: texture-svm, segmenter: network}
  - {name: selected-svm on network outlines, method: selected-svm, segmenter: network}
  - &outlines
    name: network outlines
    method: builtin
    labels: [jiangxi, cellavision_blog, erbil]
    classes: null
    only: test
    folds: 2
  - {<<: *outlines, name: contour outlines, segmenter: contour}
  - {<<: *outlines, name: threshold outlines, segmenter: threshold}
  - {<<: *outlines, name: spatial-fuzzy outlines, segmenter: spatial-fuzzy}
  - {<<: *outlines, name: salp-fuzzy outlines, segmenter: salp-fuzzy}
