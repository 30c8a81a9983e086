//! Permissions and teams.

use super::{Remote, encoded};
use crate::error::Result;
use crate::github::model::{Collaborator, Permission, User};
use crate::ids::Person;

impl Remote {
    pub async fn can_write(&self, person: &Person) -> Result<bool> {
        let path = format!("{}/collaborators/{}/permission", self.root, encoded(&person.login));
        if let Some(found) = self.api.find::<Permission>(&path).await? {
            return Ok(matches!(found.permission.as_str(), "admin" | "write"));
        }
        let collaborators: Vec<Collaborator> = self.api.list(&format!("{}/collaborators", self.root)).await?;
        let listed = collaborators.into_iter().find(|it| person.is(&Person::new(&it.login, Some(it.id))));
        Ok(listed.and_then(|it| it.permissions).is_some_and(|permissions| permissions.push))
    }

    /// The members of `org/team` and of its child teams. Asking about one person would give a 404 for "no".
    pub async fn team_members(&self, team: &str) -> Result<Vec<Person>> {
        let (organization, slug) = team.split_once('/').unwrap_or_default();
        let path = format!("/orgs/{}/teams/{}/members", encoded(organization), encoded(slug));
        Ok(self.api.list::<User>(&path).await?.iter().map(User::person).collect())
    }
}
