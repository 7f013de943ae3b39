site_name: jaxresp
theme:
  name: readthedocs
nav:
  - First steps: index.md
  - Which method: choosing.md
  - From a record:
      - Files: files.md
      - Real records, and the assumptions: real-records.md
      - The structural model: structural-model.md
      - Seasons and regimes: seasons.md
      - The report: report.md
      - Graphs: graphs.md
      - Responses: records.md
      - Learned systems: surrogates.md
      - Equations: equations.md
      - Gridded fields: fields.md
  - From a model:
      - Your own system: systems.md
      - Experiments: experiments.md
      - Sensitivities: sensitivities.md
      - Gradients: gradients.md
      - GPUs and clusters: scale.md
  - Mediation, scenarios and counterfactuals: what-if.md
  - Planning a study: planning.md
  - Saving and loading: saving.md
  - Coming from other tools: coming-from.md
  - The two papers: papers.md
  - Measured figures: figures.md
  - Reference: reference.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options: { warnings: false }
