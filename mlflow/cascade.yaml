# "Automated Decision Support System for Detection of Leukemia from Peripheral Blood Smear Images", tables 5 to 9.
# Each stage's figures are the metrics named stage_*; stage_abnormal_* is normal against abnormal.
name: cascade
method: cascade
per_class: 150
runs:
  - name: contour outlines
    method: builtin
    segmenter: contour
    labels: [jiangxi, cellavision_blog]
    folds: 2
  - name: five mature types
    labels: barcelona
    classes:
      neutrophil: [band_neutrophil, segmented_neutrophil]
      lymphocyte: lymphocyte
      monocyte: monocyte
      eosinophil: eosinophil
      basophil: basophil
  - &leukaemia
    name: all stages, blast specificity 94%
    specificity: 0.94
    labels: hopkins
    classes:
      neutrophil: [band_neutrophil, segmented_neutrophil]
      lymphocyte: lymphocyte
      monocyte: monocyte
      eosinophil: eosinophil
      basophil: basophil
      blast: blast
      reactive_lymphocyte: reactive_lymphocyte
      myelocyte: myelocyte
      smudge: smudge
  - {<<: *leukaemia, name: "all stages, blast specificity 100%", specificity: 1.0}
