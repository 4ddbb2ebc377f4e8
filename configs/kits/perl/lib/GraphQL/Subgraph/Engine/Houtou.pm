package GraphQL::Subgraph::Engine::Houtou;

use v5.36;

use Carp            qw(croak);
use GraphQL::Houtou qw(build_schema);

# Houtou's own Federation finds entities one by one, fails them together, and lacks the newer directives.
sub new ($class, %args) {
    croak 'Houtou takes its schema from the SDL alone' if $args{schema};
    my ($sdl, $find, @entity_types) = ($args{sdl}, $args{find}, @{ $args{entity_types} });
    my $query     = $sdl->query_name;
    my $published = $sdl->published;
    my %resolvers = map { $_ => { %{ $args{resolvers}{$_} } } } keys %{ $args{resolvers} };
    my $extend    = (grep { $_ eq $query } $sdl->names('type')) ? 'extend' : q{};
    my $text      = $sdl->executable . " type _Service { sdl: String! } $extend type $query { _service: _Service! }";
    $resolvers{$query}{_service} = sub { return { sdl => $published } };

    if (@entity_types) {
        $text .= ' scalar _Any union _Entity = ' . join ' | ', @entity_types;
        $text .= " extend type $query { _entities(representations: [_Any!]!): [_Entity]! }";
        $resolvers{_Any}              = { map { $_ => sub ($value, @) { return $value } } qw(serialize parse_value) };
        $resolvers{_Entity}           = { resolve_type => \&_type_or_error };
        $resolvers{$query}{_entities} = sub ($, $args, $context, $info, @) {
            return [ map { _item($_) } $find->($args->{representations}, $context, $info) ];
        };
    }
    my $schema = build_schema($text, resolvers => \%resolvers);
    return bless { schema => $schema, runtime => $schema->build_native_runtime(%{ $args{houtou} // {} }) }, $class;
}

sub _item ($found) {
    return { __error => $found->{error} } if exists $found->{error};
    return $found->{entity}               if !$found->{type};
    return { __error => "Houtou needs each $found->{type} as a plain hash.\n" } if ref $found->{entity} ne 'HASH';
    return { %{ $found->{entity} }, __typename => $found->{type} };
}

# Dying here fails one item of the list.
sub _type_or_error ($item, @) {
    return $item->{__typename} // die $item->{__error};    ## no critic (RequireCarping)
}

sub schema ($self) {
    return $self->{schema};
}

sub execute ($self, $request, $root, $context) {
    return $self->{runtime}->execute_document(
        $request->{query},
        root_value     => $root,
        context        => $context,
        variables      => $request->{variables} // {},
        operation_name => $request->{operationName},
    );
}

1;

__END__

=head1 NAME

GraphQL::Subgraph::Engine::Houtou - runs a subgraph on GraphQL::Houtou

=head1 DESCRIPTION

Internal to L<GraphQL::Subgraph>; see L<GraphQL::Subgraph/HOUTOU>.

=cut
