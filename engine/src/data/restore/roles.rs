//! Makes a dump's roles. None gets a password or a limit, and our superuser stays as it is.

use crate::experiment::SUPERUSER;
use crate::experiment::dump::{DumpContents, Membership};
use crate::version::Version;
use crate::wire::Connection;
use crate::words;
use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};

/// Owners who lack a privilege that their own objects need, and so had it in some way that the dump does not tell.
const UNDERPRIVILEGED: &str = "
    SELECT v.relowner FROM pg_class v
      JOIN pg_rewrite r ON r.ev_class = v.oid
      JOIN pg_depend d ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
      LEFT JOIN pg_class t ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, t.oid) AND t.relkind IN ('r', 'v', 'm', 'p', 'f')
      LEFT JOIN pg_proc f ON (d.refclassid, d.refobjid) = ('pg_proc'::regclass, f.oid) AND v.relkind = 'm'
     WHERE coalesce(v.reloptions::text, '') !~* 'security_invoker=(t|on|y|1)'
       AND NOT (has_any_column_privilege(v.relowner, t.oid, 'SELECT') AND has_function_privilege(v.relowner, f.oid, 'EXECUTE'))
    UNION SELECT relowner FROM pg_class WHERE relkind IN ('r', 'm', 'p') AND NOT has_schema_privilege(relowner, relnamespace, 'USAGE')";

/// Those that the dump only names are superusers until [`limit`], since it may create objects as them.
pub fn make(
    admin: &mut Connection,
    contents: &DumpContents,
    version: Version,
    problems: &mut Vec<String>,
) -> Result<()> {
    let roles = &contents.roles;
    let mut statements = Vec::new();
    for name in roles.named.iter().filter(|name| *name != SUPERUSER) {
        let power = if roles.defined.contains(name) { "" } else { "SUPERUSER" };
        statements.push(format!("CREATE ROLE {} {power}", escape_identifier(name)));
    }
    for (name, attribute) in roles.attributes.iter().filter(|(name, _)| name != SUPERUSER) {
        if version.has_row_security() || !attribute.ends_with("bypassrls") {
            statements.push(format!("ALTER ROLE {} {attribute}", escape_identifier(name)));
        }
    }
    for Membership { group, member, inherits } in roles.memberships.iter().filter(|it| it.member != SUPERUSER)
    {
        let grant = format!("GRANT {} TO {}", escape_identifier(group), escape_identifier(member));
        let by_itself = !roles.attributes.contains(&(member.clone(), "noinherit".to_owned()));
        // Only from 16 can a membership differ from its member, and an older server then says so.
        let option =
            inherits.filter(|inherits| *inherits != by_itself).map(|it| format!(" WITH INHERIT {it}"));
        statements.push(grant + &option.unwrap_or_default());
    }
    for statement in statements.iter().chain(&contents.privileges) {
        let refusal = super::problems::refusal(admin.query(statement))?;
        problems.extend(refusal.map(|reason| format!("{}: {reason}", statement.trim_end())));
    }
    Ok(())
}

/// Of the roles that the dump only names, leaves as superusers those whose objects would not work otherwise.
/// Returns what that may have got wrong.
pub fn limit(
    admin: &mut Connection,
    contents: &DumpContents,
    workloads_role: &str,
) -> Result<Option<String>> {
    let roles = &contents.roles;
    let unknown = Vec::from_iter(roles.named.difference(&roles.defined).filter(|name| *name != SUPERUSER));
    for name in &unknown {
        admin.query(&format!("ALTER ROLE {} NOSUPERUSER", escape_identifier(name)))?;
    }
    // There is no telling what a function needs. Without row security, more privileges change no result.
    let definers =
        if contents.has_row_security { "" } else { "UNION SELECT proowner FROM pg_proc WHERE prosecdef" };
    let mut raised = Vec::new();
    for row in admin.query(&format!("SET search_path = pg_catalog; SELECT rolname FROM pg_roles WHERE oid IN ({UNDERPRIVILEGED} {definers}) ORDER BY 1"))? {
        let name: String = row.get(0)?;
        if unknown.contains(&&name) && name != workloads_role {
            admin.query(&format!("ALTER ROLE {} SUPERUSER", escape_identifier(&name)))?;
            raised.push(name);
        }
    }
    Ok((contents.has_row_security && !raised.is_empty()).then(|| {
        format!(
            "The dump does not say how {} may read what its views and tables need, so it was taken \
             for a superuser, to whom no policy applies",
            words::list(&raised, "and")
        )
    }))
}

/// Says so if a policy could apply to the role through a membership that nothing told of.
pub fn doubt_memberships(
    admin: &mut Connection,
    contents: &DumpContents,
    role: &str,
) -> Result<Option<String>> {
    if !contents.has_row_security || contents.roles.defined.contains(role) || role == SUPERUSER {
        return Ok(None);
    }
    let others = admin.query(&format!(
        "SELECT DISTINCT other FROM pg_catalog.pg_policies, unnest(roles) other
         WHERE NOT roles && ARRAY['public', {name}]::name[]
           AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_auth_members WHERE pg_get_userbyid(member) = {name}) ORDER BY 1",
        name = escape_literal(role)
    ));
    // A version without row security has reported each policy already.
    let others =
        others.unwrap_or_default().iter().map(|row| row.get::<String>(0)).collect::<Result<Vec<_>, _>>()?;
    Ok((!others.is_empty()).then(|| {
        format!("The dump does not say whether {role} is a member of {}, so the policies for those were not applied to it", words::list(&others, "or"))
    }))
}
