questions:
  - name: helpful
    type: rating
    question: How helpful is the reply?
    labels: {1: useless, 5: excellent}
  - name: safe
    type: yes-no
  - type: verdict
