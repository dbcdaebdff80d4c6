# For runners where no sandbox works: the agent gets a job of its own, which lacks the token.
# As gitlab.yml, but limit GITLAB_TOKEN to the environment "handrail-forge", and point a webhook for issues
# and comments at a pipeline trigger.
.handrail:
  image: python:3.12
  variables:
    GIT_STRATEGY: none
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
  before_script:
    - pip install "$HANDRAIL_SOURCE"
  artifacts:
    when: always
    paths: [handover]
    expire_in: 1 day

handrail-prepare:
  extends: .handrail
  environment: { name: handrail-forge, action: access }
  script: [handrail bot event --stage prepare]

handrail-work:
  extends: .handrail
  needs: [handrail-prepare]
  script: [handrail bot event --stage work]

handrail-publish:
  extends: .handrail
  needs: [handrail-work]
  environment: { name: handrail-forge, action: access }
  script: [handrail bot event --stage publish]
