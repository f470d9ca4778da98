# "Qualitative Abnormalities of Peripheral Blood Smear Images Using Deep Learning Techniques", figure 8.
name: fine-tune
method: fine-tune
labels: barcelona
classes:
  neutrophil: [band_neutrophil, segmented_neutrophil]
  immature_granulocyte: [promyelocyte, myelocyte, metamyelocyte]
  lymphocyte: lymphocyte
  monocyte: monocyte
  eosinophil: eosinophil
  basophil: basophil
  erythroblast: erythroblast
  platelet: platelet
per_class: 150
runs:
  - {name: "fine-tuned CNN with features, all of train", per_class: null}
  - {name: fine-tuned CNN with features}
  - {name: plain CNN, backbones: [plain], features: [], epochs: 20}
  - {name: deep network on the features, estimator: deep-mlp, backbones: []}
  - {name: shallow network on the features, estimator: mlp, backbones: []}
  - name: five types, 100 cells each
    per_class: 100
    classes:
      neutrophil: [band_neutrophil, segmented_neutrophil]
      lymphocyte: lymphocyte
      monocyte: monocyte
      eosinophil: eosinophil
      basophil: basophil
