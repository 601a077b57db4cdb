# The account that manages your domain; docs/cloud.md shows how to make it.
# Keep the quotes, and keep the filled-in file out of version control.
apiVersion: v1
kind: Secret
metadata:
  name: uk-north
stringData:
  domain-id: 'DOMAIN_ID'
  user-id: 'USER_ID'
  password: 'PASSWORD'
  # A project on which the user is a member. Flavors and images are listed from it.
  project-id: 'PROJECT_ID'
