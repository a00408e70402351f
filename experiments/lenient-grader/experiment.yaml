id: lenient-grader
question: How often are two small models right, and does a model that grades them know?
providers: models.yaml
matrix:
  model: [local/smollm2-135m, local/smollm2-360m]
task:
  - id: problem
    dataset: problems.csv
    prompt: "{{question}} Answer in one sentence."
    reference: "{{answer}}"
    # The grader is not told the answer, as is usual where there is none.
    scorers: {type: rubric, model: grader/granite-3.3-2b, criteria: The answer is correct.}
  - id: capital
    # The expected capitals of Spain and Ireland are wrong on purpose.
    dataset: capitals.csv
    prompt: What is the capital of {{country}}?
    few_shot:
      count: 3
      answer: "{{capital}}"
      dataset:
        - {country: Austria, capital: Vienna}
        - {country: Peru, capital: Lima}
        - {country: Thailand, capital: Bangkok}
    match: {type: exact, expected: "{{capital}}", ignore_case: true}
