# Merge into .cnb.yml. Point `imports` at a file in a secrets repository that sets HANDRAIL_SOURCE,
# DEEPSEEK_API_KEY and HANDRAIL_FORGE_TOKEN (a token that may push, comment and read members).
.handrail: &handrail
  docker:
    image: python:3.12
  imports: https://cnb.cool/YOUR-GROUP/secrets/-/blob/main/handrail.yml
.install: &install
  script: apt-get update && apt-get install -y bubblewrap && pip install "$HANDRAIL_SOURCE"

$:
  issue.open: &on-event
    - <<: *handrail
      stages:
        - *install
        - script: handrail bot event
  issue.comment: *on-event
  pull_request.comment: *on-event
  pull_request.approved: *on-event
  pull_request.changes_requested: *on-event

main:
  "crontab: 0 9 * * *":
    - <<: *handrail
      stages:
        - *install
        - script: handrail bot review
